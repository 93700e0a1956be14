"""The searches' tuning constants. They change speed, and never what is proved.

Work is counted in units of about a nanosecond.
"""

# The scaled problem and its oracles.
WILD_EXPONENT = 4  # A block this many powers of two above the unit is shrunk.
ADMISSION_COST = 20.0  # Each free block in a core is a branch, so kept ones are preferred.
ROWS_PER_CORNER = 3  # Of a working set of vertices, for each block that a basis can hold.

# Local search.
SLICE = 2e7  # The work between two looks at the clock.
MOST_PERTURBATIONS = 60  # In one walk.
ACCEPTED_LOSS = 0.06  # The typical share of its value that a walk gives up in one move.
MOST_EXTRA_MAXIMA = 400
BAND_PER_ROOT, BAND_PER_COORDINATE = 1.0, 16  # A band's size follows √K and the dimension.
BLOCKS_PER_BAND = 40  # With fewer for each block of its size, a band saves nothing.
MOST_BANDS = 12  # In one climb.
BAND_STARTS, BAND_WORK = 128, 10.0  # A band is searched from many starts, for about the work that making it took.

# Branching on blocks.
ROUNDING_MARGIN = 3e-4  # Aim this far inside the radius, so that most cores can be written narrow.
PRUNE_FROM = 4  # Drops left at which a core with fewer free blocks repays the search for it.
MOST_SUSPECTS = 16
STACK_BYTES = 1 << 26
CHUNK_WORDS = 1 << 21

# The same in exact arithmetic.
EXACT_NODE_WORK, EXACT_PIVOT_WORK, EXACT_ORACLE_WORK = 1e5, 4e4, 7e5
LONG_INVERSE_BITS = 1.5e5  # A basis's size times its columns' bits, past which it is solved and not inverted.
FEW_SURPRISES = 24  # Cores that floats may miss before exact sides are set up.
KERNEL_BUDGET = 2e6
BLIND_KERNEL_BUDGET = 1e5  # Where exact sides would prune much of what the kernel searches.

# Branching on directions.
ANCHOR_REUSE = 0.02  # The share of a cell's own uncertainty that an old anchor may add.
MOST_ANCHORS = 4096
ROUND_ENOUGH = 4.0  # Data whose spreads differ by less need no rotation.
PAIRS_FROM_AXES, CORNERS_FROM_AXES = 3, 4
MOST_ASPECT = 16  # An axis so many times narrower than the widest is not split.
PAIRED_HEIGHT = 0.3  # A block that is higher at a cell's centre, as a share of its reach, seldom finds a partner.
PAIRED_SHARE = 0.8  # Seldom do more of those blocks find one.
PAIR_BATCH = 56  # Blocks find partners among so many, which keeps the cost linear in K.
REMEMBERED_MARKS = 128  # The handovers that a later cell may refer to.
# A cell is handed over when so few blocks for each axis are in doubt, and it is no wider than this.
HANDOVER_DOUBT, HANDOVER_WIDTH = 0.7, 2.0**-5
DOUBT_GROWTH = 0.3  # More is allowed in narrower cells, since blocks that tie never leave doubt.
HINT_ENTRIES = 1 << 22  # Of the directions that one search hands to the next, in the data's own dimension.
