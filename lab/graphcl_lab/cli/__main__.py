from graphcl_lab.cli import main

main(prog_name="graphcl")
