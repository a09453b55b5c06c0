"""The arithmetic of a shop: demand, co-purchase, segments, and the offers that join them."""
