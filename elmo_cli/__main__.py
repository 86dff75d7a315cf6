from elmo_cli.cli.app import main

main()
