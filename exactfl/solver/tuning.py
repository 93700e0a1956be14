"""The solver's tuning constants. They change its speed, and never what is proved.

Work is counted in units of about a nanosecond.
"""

# Shares of `tol`. The radius and the frame together stay within it.
BUNDLE_SHARE = 0.2  # The bundle method converges to this.
MODEL_SHARE = 0.7  # The model value may pass the lower bound by this before rationals take over.
RADIUS_SHARE = 7 / 8  # The radius passes the lower bound by this, since a larger radius has a shorter proof.
MARGIN_SHARE = 1 / 16  # It passes the model value by at least this.
FRAME_SHARE = 1 / 32  # What a subspace basis may leave out.
ROUNDING_SHARE = 1 / 32  # A point is rounded to floats only if that cannot cost more.

# Local search.
LOCAL_WORK = 1.1e9  # What search="local" spends on the bundle method.
LOCAL_VALUE_EFFORT, MOST_LOCAL_VALUE_WORK = 150.0, 2e8  # The same at a given point, in first efforts and in all.
ROUGH_TOLERANCE = 1e-2  # Until a wide search has found nothing higher.
CALM_SEARCHES = 6  # So many in a row must find nothing before search="local" ends.
CLEARLY_HIGHER = 1.01  # The point must move anyway, so more search there would be wasted.
NEAR_LEVEL = 0.9  # A direction this close to the model value may matter later.
KEPT_DIRECTIONS = 64
JOBS_AT_ONCE = 8

# The bundle method.
SHORTEST_STEP, LONGEST_STEP = 1e-3, 1e6  # Long steps cross the valleys that outliers barely tilt.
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
FORECAST_SHARE = 0.1  # Of the tree's work so far.
LOOSE_SHARE = 0.1  # Of the work so far and the work to come, what looser proofs get.
LEAST_LOOSE_WORK = 6e7
FIRST_AHEAD, MOST_AHEAD = 10.0, 100.0  # How far a forecast is believed, in multiples of the tree's work so far.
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
