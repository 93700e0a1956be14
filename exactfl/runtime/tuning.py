"""The tuning constants of the solver and its searches. They change speed, and never what is proved.

Work is counted in units of about a nanosecond.
"""

from typing import NamedTuple

# Shares of `tol`. The radius and the frame together stay within it.
BUNDLE_SHARE = 0.2  # The bundle method converges to this.
MODEL_SHARE = 0.7  # The model value may pass the lower bound by this before rationals take over.
RADIUS_SHARE = 7 / 8  # The radius passes the lower bound by this, since a larger radius has a shorter proof.
MARGIN_SHARE = 1 / 16  # It passes the model value by at least this.
FRAME_SHARE = 1 / 32  # What a subspace basis may leave out.
ZERO_RADIUS_SHARE = 11 / 16  # Of the size that counts as 0, in place of `tol`: the radius that is proved there.
ROUNDING_SHARE = 1 / 32  # A point is rounded to floats only if that cannot cost more.

# Local search.
LOCAL_WORK = 1.1e9  # What search="local" spends on the bundle method.
LOCAL_VALUE_EFFORT, MOST_LOCAL_VALUE_WORK = 150.0, 2e8  # The same at a given point, in first efforts and in all.
FIRST_EFFORT, REFLECTED_EFFORT, LOCAL_EFFORT = 250.0, 110.0, 700.0  # The work of a wide search, per unit of K·(d + 4)²,
MOST_FIRST_EFFORT, MOST_NARROW_EFFORT = 2.2e7, 7e6  # and at most. In few dimensions a tree finds more for its work.
NARROW_DIMENSIONS = 5
EFFORT_SHARE = 0.3  # Of a violated tree's work, what each later wide search gets.
DESCENT_SHARE = 0.3  # The same for the longest descent, which a missed maximum would make it repeat.
ROUGH_TOLERANCE = 1e-2  # Until a wide search has found nothing higher.
CALM_SEARCHES = 6  # So many in a row must find nothing before search="local" ends.
CLEARLY_HIGHER = 1.01  # The point must move anyway, so more search there would be wasted.
NEAR_LEVEL = 0.9  # A direction this close to the model value may matter later.
KEPT_DIRECTIONS = 64
JOBS_AT_ONCE = 8
LEAST_SHARED_SEARCH = 3e6  # A shorter one ends before a second thread has repaid its start.

# The bundle method.
SHORTEST_STEP, USUAL_STEP, LONGEST_STEP = 1e-3, 64.0, 1e13  # The longest cross valleys that outliers barely tilt.
DEEPEST_TARGET = 1024.0
VALLEY = 30.0  # In a valley, the slope makes up this many times more of the shortfall than the cuts' gaps do.
MOST_STEPS, MOST_MASTER_STEPS = 3000, 300

# Rationals.
EXACT_CLIMB_WORK = 1e6
MOST_CENTRES = 48  # Each gains about 48 bits, and floats span 2,100.
MOST_EXACT_PRODUCTS = 1e6  # For a lower bound that floats leave too low.
BALANCE_SECONDS = 1e-7  # Times d³, what an exact linear system takes.

# Branch and bound.
LONG_SECONDS = 3600.0  # A proof that looks longer earns a warning.

# Bounds for a solve that is stopped.
FIRST_OFFER, OFFER_GROWTH = 4e7, 1.5  # When a descent offers the bounds that it has reached.
FIRST_MARK, WARNING_MARK = 3e8, 6e8  # The work of a tree at its first forecast, and at the first that may warn.
FORECAST_SHARE = 0.05  # Of the tree's work so far.
LOOSE_SHARE = 0.07  # Of the work so far and the work to come, what looser proofs get.
LEAST_LOOSE_WORK = 6e7
FIRST_AHEAD, MOST_AHEAD = 14.0, 140.0  # How far a forecast is believed, in multiples of the tree's work so far.
LOSER_SHARE = 0.2  # What one kind of looser proof gets, for each unit of the kind that has the best bound.
SPECTRAL_SLICE = 0.2  # A spectral tree is offered each time it has grown by this share.
FIRST_RUNG_WORK, PLANTING_WORK = 1e7, 3e6
RUNG_GROWTH, MOST_RUNG_GROWTH = 2.5, 16.0  # Over the last rung's work: what a rung aims at, and where it is given up.
LEAST_EXCESS, MOST_EXCESS = 0.005, 2.8  # The logarithm of a rung's radius over the final one.
NORMS_HEADROOM, FIRST_HEADROOM = 0.125, 0.08

# Large problems.
BITS_PER_AXIS = 0.6  # Times log K, what a dimension adds to the logarithm of a tree of cells.
FRONTIER_BITS = 72.0  # From about here on, no tree is in reach.
LARGE_TABLEAU, LARGE_POLYTOPE_BITS = 8e4, 26.0
LOCAL_TABLEAU, LOCAL_POLYTOPE_BITS, LOCAL_BITS = 2e4, 16.0, 30.0  # The same limits for search="local".
FIRST_STAGE_WORK, STAGE_GROWTH = 1e8, 2.5
LAST_NEAR_STAGE, LAST_BRIEF_STAGE = 3, 2
SPECTRAL_SHARE = 0.35  # Of the batch search's work so far, what the spectral proof at the end of a stage gets.
LOCAL_SPECTRAL_SHARE = 0.08  # The same for search="local", whose last proof is the one that counts.
LEAST_GAIN = 0.003  # Of the lower bound in two stages.
MOST_BATCH_CUTS = 1024
LEAST_SPECTRAL_WORK, MOST_SPECTRAL_WORK = 5e6, 4e8  # At the end of a local search.

# Earlier work.
MOST_RESUMED_GROWTH = 1.02  # At a radius much larger than a saved tree's, a new tree is shorter than the rest of it.
FIRST_CLIMBS = 6  # To compare a hinted point with the usual start.
MOST_HINT_ENTRIES = 1 << 21  # In the cuts that a certificate keeps.
MOST_SLICED_WORK = 1e14  # A tree that a later run can finish gets nearly all the work, unless it needs more than this.

# Finite sets.
MOST_MEMBER_ROUNDS = 200
BRIEF_PASS, BRIEF_RATIONALS = 1 << 21, 1 << 14  # Too short to cut: products in floats, and numbers in rationals.

# The queue of nodes.
TAIL_BATCHES = (10, 4, 1)
FIRST_TASK_WORK, MOST_TASK_WORK = 3e6, 4e7
EXACT_TASK_WORK = 2e8  # Such a task looks at the clock as it goes.
OPEN_NODE_WORK = 2e4
GATHERING_SHARE = 0.2  # Of a violated tree's work, what it goes on for, in order to find more violations.
GATHERING_EFFORT, MOST_GATHERING_WORK = 500.0, 3e7  # The least that it goes on for, per unit of K·(d + 4)².
EXPLORING = 0.5  # Local search during a tree gets this times the geometric mean of that and the tree's expected work.
EXPLORE_PLACE = 48  # Soon, but behind the tasks that have already started.

# The scaled problem and its oracles.
WILD_EXPONENT = 4  # A block this many powers of two above the unit is shrunk.
ADMISSION_COST = 20.0  # Each free block in a core is a branch, so kept ones are preferred.
ROWS_PER_CORNER = 3  # Of a working set of vertices, for each block that a basis can hold.

# Which wide search runs. With fewer blocks than these, iterated local search is as good, and saves compiling.
FEWEST_SWAP_BLOCKS, SWAP_BLOCKS_PER_COORDINATE = 28, 3
FEWEST_REFLECTED_BLOCKS, MOST_REFLECTED_BLOCKS = 17, 4000
FEWEST_REFLECTED_ENTRIES = 150  # K times the dimension.
MOST_REFLECTED = 1.5e5  # Entries of their projection. With more, making it outlasts a slice of work.
MOST_VERTICES_PER_AXIS = 8
WALKED, LEAST_WALK = 0.2, 4e5  # The share of iterated local search beside reflections, and the least that is worth it.
LEAST_REFLECTED_LEVEL = 1e-9  # In the scaled problem's units.

# Iterated local search.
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
LONG_INVERSE_BITS = 1.5e5  # The bits in a basis past which it is solved and not inverted.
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

# Choosing a kind of tree.
# The least K at which cells win, in 1, 2, … dimensions. Up to 8 these are measured crossovers, and then extrapolated.
CELLS_FROM = {
    ("median", "polytope"): (20, 40, 44, 48, 50, 52, 58, 68, 80, 96, 116),
    ("median", "ellipsoid"): (20, 40, 44, 48, 52, 60, 74, 90, 110, 135),
    ("smooth", "polytope"): (12, 18, 24, 26, 28, 31, 37, 44, 52, 62),
    ("smooth", "ellipsoid"): (12, 18, 24, 27, 32, 38, 45, 54, 64),
}
FEWEST_RELAXED_BLOCKS = 21  # With fewer, enumeration takes milliseconds.
MOST_RELAXED_BLOCKS = 512  # With more, one node outlasts a task.
MOST_NARROW_RELAXED_BLOCKS = 100
FIRST_TRIAL = 2e8  # A sample costs about a twentieth of this.
TRIAL_DOUBT = 3  # A small sample of a lopsided tree usually falls short.
SOONER_TRIAL = 6  # Enumeration is sampled earlier, since it needs no more compiling.
WALKERS, PROBE_BUDGET, PROBE_OVERHEAD = 8, 1e5, 1e5

# Tasks and outside solvers.
SUSPECT_CLIMB_WORK = 3e7
LONG_ORACLE_SOLVE = 1e7  # Pivots times the entries that each touches.
TASK_WINDOW = 44  # Tasks started ahead. Most are short, and they must keep the workers busy beside a long one.
FEWEST_WARM_ROWS = 16
PLANES_PER_PASS = 24  # How many planes are brought in between two passes over them all.

# The batch search.
BATCH_STEP_WORK = 1.5e5  # A batch is wide enough for a step to take about this long, which hides Python's share.
NARROWEST_BATCH, WIDEST_BATCH = 16, 256
FIRST_CLIMB_STEPS, MORE_CLIMB_STEPS, MOST_CLIMB_STEPS = 100, 25, 500  # In the first round, and in each later one.
REHEATED = 0.45  # How far back in the annealing a known direction begins.
BATCH_POLISH_SHARE = 0.3
POOL_ENTRIES = 1 << 23
CLIMB_STIFFNESS = 0.5  # The weight of S in the fit, against that of the blocks.
LEAST_CLIMB_MASS = 0.05  # A longer block counts as this long, so that a climb leaves it well clear of the threshold.
FIRST_LENGTH, SETTLING_LENGTH = 4.5, 0.1  # Of a step, about how far it would lift a quarter of the blocks.
LEAN = 0.7  # How far a quarter of the starts lean towards a block, or away from it.
SETTLING_SHARE = 0.2  # The share of the steps that follow the annealing.
BATCH_STEP_SIZE = 3.0  # A cut alone would move the point by about this many times the level that is left.
BALANCING_STEPS = 200
MOST_DESCENT_CUTS, MOST_DESCENT_SUPPORT = 2048, 256
WEISZFELD_STEPS = 40
INLIER_DISTANCE = 1.5  # Times the median distance.
MOST_SWAP_BLOCKS = 600  # Beyond it the start of one walk, in time K³, outlasts a slice of work.
MOST_SWAP_PEAKS = 400
SWAPS_PER_BLOCK = 4  # The length of one walk.
SWAP_POLISH_SHARE = 0.2

# Spectral proofs.
SPECTRAL_ROOT_STAGES = ((1, 0.3), (6, 0.2), (12, 0.1), (16, 0.04))  # Steps and smoothing.
SPECTRAL_STEPS, SPECTRAL_SMOOTHING = 18, 0.04
FAR_LENGTH = 2.0  # Times the length that t blocks exceed.
FREE_FAR_LOGIT, KEPT_FAR_LOGIT = -5.0, 0.0
LEAST_FREE_MASS = 0.125  # A block that is farther gets no weight until it is kept.

# Ranges, audits and slices.
FEWEST_SECTION_AXES, FEWEST_POLYTOPE_SECTION_AXES = 4, 8  # With fewer, cutting planes in rationals are quick.
MOST_SECTION_AXES = 100  # Past this, stating v in a matrix's coefficients is a long step that cannot be stopped.
MOST_SECTIONS = 60
RANGE_BATCH = 128  # Cuts whose rationals are made between looks at the clock.
PIVOT_SECONDS = 1.5e-9  # About the most that an exact pivot takes, over the fourth power of the rank.
PRODUCT_SECONDS = 2e-9  # Likewise for one product of a block's entry with a direction's.
BRIEF_SECONDS, BRIEF_ENTRIES = 0.03, 1 << 13  # Within both, a bound is proved whatever the clock says.
RECENT_DIRECTIONS = 12  # How many of the latest worst directions the next search starts from.
FIRST_SHARE_SECONDS = 0.05
PROBES_PER_SIDE = 12
KEPT_PER_PROBE = 6

# The semidefinite search.
COLD_PATIENCE = 6  # A node with no parent's point takes this many times the steps.
NODE_RESTARTS, SLOWEST_PACE = 3, 0.05
LONGEST_WEIGHT_MOVE = 0.3  # A typical weight's first step, relative to the weight.
SHORTEST_ROW = 0.5  # The least length that a row is divided by, relative to the median.
SPRINKLE = 1e-3  # Every block gets some weight, since a child may have dropped all that had any.


class Tuning(NamedTuple):
    """The semidefinite search's constants, fitted together to the cost of trees on data of many shapes."""

    noise: float = 0.12  # on each coordinate of the vectors, at the start of a node
    weight_step: float = 2.2
    least_share: float = 0.26  # added to b in a weight's curvature
    own_stiffness: float = 0.8  # A vector's curvature is this much of its own stiffness,
    mean_stiffness: float = 0.2  # this much of the mean,
    least_stiffness: float = 0.005  # and this much of the mean squared weight.
    momentum: float = 0.21
    count_penalty: float = 1.25
    count_step: float = 0.48
    choice_lag: float = 0.1  # how fast the caps follow the lightest choice
    fewest_steps: float = 4.0
    most_steps: float = 150.0
    hope: float = 60.0  # Split once the value, with this many more gains like the weights' last,
    despair: float = 0.01  # is this many doubts below 0.
    caution: float = 0.45  # Try a witness once the value is this many doubts above 0,
    caution_growth: float = 1.75  # and this many times more after a failure.
    relapse: float = 1.6  # Shorten the steps when the doubt grows this much.
    recovery: float = 1.1  # Lengthen them again at each split.
    stiffness_offset: float = 0.012  # The rest shape the score of a block to split on.
    multiplier_offset: float = 0.13
    ties_offset: float = 0.006
    tilt: float = 0.5


TUNING = Tuning()


class Reflections(NamedTuple):
    """The constants of the median's wide search, fitted together to how often it finds a minimiser's highest maxima."""

    steps: int
    passes: int  # over the blocks in each step, to find which are kept
    gain: float
    heat: float  # how much a block's past shortfall counts against keeping it
    stiffness: float  # the weight of S against that of the blocks
    last_decay: float  # how fast past shortfalls are forgotten at the end,
    softness: float
    share: float  # of the budget, for reflections
    first_decay: float = 0.003  # and at the start
    first_aim: float = 1.2  # in levels
    last_aim: float = 0.96
    relaxation: float = 1.5
    polished: float = 0.42  # the share of directions that are climbed from


def reflections_for(freedom: float) -> Reflections:
    """`freedom` is the dimension over K. The less of it, the longer and colder a walk."""
    return Reflections(
        steps=int(min(49 * freedom**-0.37, 300)),
        passes=max(int(3.9 * freedom**0.48), 1),
        gain=2.4 * freedom**0.34,
        heat=0.33 * freedom**0.42,
        stiffness=freedom**-0.13,
        last_decay=0.14 * freedom**0.23,
        softness=0.2 * freedom**0.54,
        share=min(0.44 * freedom**-0.23, 0.9),
    )
