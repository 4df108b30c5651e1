from houdini.cli import main

main()
