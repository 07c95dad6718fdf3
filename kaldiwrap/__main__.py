from kaldiwrap.cli import main

main()
