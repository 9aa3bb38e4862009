"""Limits on the size of a problem. One that exceeds them is refused before any work is done."""

FORMULA_LENGTH = 2000  # characters
NESTING = 32  # brackets, calls, signs and powers inside one another
OPERATIONS = 20_000  # in one formula, once definitions and derivatives are written out
DEPTH = 100  # of the expression tree, once they are written out
ORDER = 6  # of a derivative
COORDINATES = 12
WIDTH = 1e40  # of the domain, and 1 over the least: the highest derivative's scale must fit a float
ENTRIES = 200  # under one key
CLASSES = 20
MATERIALS = 32  # and the parts into which jumps under derivatives cut the region
INTEGRALS = 12  # that are trained
CORNERS = 100_000  # of one outline
# Of a table of `features`:
ROWS = 5_000_000
FEATURES = 20_000  # with the words of all vocabularies
CELLS = 500_000_000  # rows times numeric features
TABLE_BYTES = 2_000_000_000
# Of a mesh file:
MESH_BYTES = 200_000_000
FACETS = 500_000  # of its boundary and interfaces
