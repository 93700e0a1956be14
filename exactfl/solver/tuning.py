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
LOCAL_WORK = 1.1e9  # All that search="local" spends.
ROUGH_TOLERANCE = 1e-2  # Until a wide search has found nothing higher.
CALM_SEARCHES = 6  # So many in a row must find nothing before search="local" ends.
CLEARLY_HIGHER = 1.01  # The point must move anyway, so more search there would be wasted.
NEAR_LEVEL = 0.9  # A direction this close to the model value may matter later.
KEPT_DIRECTIONS = 64
JOBS_AT_ONCE = 8

# The bundle method.
SHORTEST_STEP, LONGEST_STEP = 1e-3, 64.0
VALLEY_STEP = 16.0  # From this step size on, a lack of progress means a valley and not a poor model.
MOST_STEPS, MOST_MASTER_STEPS = 3000, 300

# Rationals.
EXACT_CLIMB_WORK = 1e6
MOST_CENTRES = 48  # Each gains about 48 bits, and floats span 2,100.
MOST_EXACT_PRODUCTS = 1e6  # For a lower bound that floats leave too low.
BALANCE_SECONDS = 1e-7  # Times d³, what an exact linear system takes.

# Branch and bound.
FIRST_FORECAST_SECONDS = 2.5
FORECAST_FROM_SECONDS = 2.0  # A shorter time limit has no room for a forecast.
LONG_SECONDS = 3600.0  # A proof that looks longer earns a warning.

# Earlier work.
MOST_RESUMED_GROWTH = 1.02  # At a radius much larger than a saved tree's, a new tree is shorter than the rest of it.
FIRST_CLIMBS = 6  # To compare a hinted point with the usual start.
MOST_HINT_ENTRIES = 1 << 21  # In the cuts that a certificate keeps.
MOST_SLICES = 100  # A tree that a later run can finish gets the time, unless it would take more runs than this.
LOOSE_SHARE = 0.05  # What looser proofs then get.

# Finite sets.
MOST_MEMBER_ROUNDS = 200
BRIEF_PASS, BRIEF_RATIONALS = 1 << 21, 1 << 14  # Too short to cut: products in floats, and numbers in rationals.
