"""What elmo keeps on disk: `atomic` writes files, `manifests` reads folders, and `outputs` guards what is replaced."""

from elmo_cli.storage.atomic import *  # noqa: F403
from elmo_cli.storage.manifests import *  # noqa: F403
from elmo_cli.storage.outputs import *  # noqa: F403
