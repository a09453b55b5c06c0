"""Expected values of days to come, from the past alone.

`past` follows each region's level and profile from day to day, `analogs` finds earlier days like a
given one, `features` compares both with level x profile, and `network` turns the comparisons into
a correction and a spread. `forecast` puts them together. Arrays here are days x regions x slots.
"""
