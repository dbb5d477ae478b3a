"""The results of Freudenthal, Pine and Bannard (2022), which reports compare with those of a run."""

CHILDREN = {"2-year-olds": {"low": 68, "high": 58}, "3-year-olds": {"low": 35, "high": 30}}
"""Error in percent. The paper gives the low rates, and gaps of about 10 and 5 points."""

POOL_HIDDEN, POOL_EPOCHS, POOL_TRIALS = (40, 50), (150, 200, 250, 300), 2080
POOL_ERROR = {"high": 34, "low": 40}
POOL_SHARE = 0.37

TABLE_1 = {"intrusion": [288, 183, 36, 0], "perseveration": [0, 74, 92, 172], "non-target": [163, 171, 101, 405]}

SLIPS = {("left", 1): "virtually all", ("right", 1): "around 30%", ("left", 4): "nearly 60%"}
"""The share of errors with a supporting context of at least two, by side and position."""

EXAMPLE_RUN, EXAMPLE_EPOCH, EXAMPLE_ITEM = "h50r1", 200, "up in the"
TABLES_2_AND_3 = {
    "up in the bath": "in .59, in .68, the .99, water .65",
    "up in the air": "up .58, in .61, the .98, air .06",
}
"""The most probable word at each position."""
