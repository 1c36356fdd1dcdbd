from tta.cli.run import main

main()
