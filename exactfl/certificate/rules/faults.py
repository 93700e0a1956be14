"""Why a kernel rejects a chunk. Each OPCODE has its own faults."""

NONE, TRUNCATED, TRAILING, OPCODE, TERMS, TOO_MANY = range(6)
NOT_FREE, BAD_CORE, BAD_BASE, NO_BASE, OPEN, CORNERS, SIDE = range(6, 13)
AXIS, CELL, MASK, ORDER = range(13, 17)
SKEW, HULL_MARKS, PAIR, REFERENCE = range(17, 21)
REFUTED = -1  # No fault: the step is valid, and contradicts its node.

REASONS = {
    TRUNCATED: "a chunk ends before its nodes are covered",
    TRAILING: "a chunk goes on after its nodes are covered",
    OPCODE: "a chunk holds an unknown instruction",
    TERMS: "a list of terms is cut short, or has a bad index or a weight that is not positive and finite",
    NOT_FREE: "a split or step names a block that is not free",
    BAD_CORE: "a core repeats a block or puts weight on a dropped one",
    BAD_BASE: "a base repeats a block or uses one that is not kept",
    NO_BASE: "a step has no base",
    OPEN: "a node is closed without a contradiction",
    TOO_MANY: "a chunk leaves too many nodes open, or has too many semidefinite witnesses",
    CORNERS: "a simplex has no frame, or names a block that does not exist, or has a corner that is free",
    SIDE: "a simplex does not settle the side of a block",
    SKEW: "four blocks do not make a parallelogram with two on one side and a third on the other",
    HULL_MARKS: "a hull names a block that does not exist, or has no corner, or misstates the mark of one",
    AXIS: "a cell is split along an axis that cannot be split",
    CELL: "a cell is closed although its bound is not below the radius",
    MASK: "a mask has the wrong blocks",
    ORDER: "a cell keeps or drops a block whose rank it does not settle",
    PAIR: "a pair names a block that does not exist, or two that may be positive together",
    REFERENCE: "a cell refers to marks that its chunk has not fixed",
}
