"""Measures robustgd beside Flower and ByzFL. Start it with bench/compare.sh."""
