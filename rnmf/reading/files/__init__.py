"""From bytes or a frame to named columns whose cells are not yet parsed."""
