"""Phase, flow and signed vortices of a Bose gas, from images of its density."""

# Each module here holds the command of its own name. It imports the product inside that
# function, so that --help stays quick.
