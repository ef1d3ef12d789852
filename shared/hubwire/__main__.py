from hubwire.cli.main import main

main()
