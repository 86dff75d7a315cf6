from elmo_cli.tasks.parts.tagging_head import Tagger

build = Tagger
