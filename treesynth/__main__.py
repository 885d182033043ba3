from treesynth.cli import main

main()
