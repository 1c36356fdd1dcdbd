from tta.cli import main

main()
