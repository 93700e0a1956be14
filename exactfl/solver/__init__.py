"""The cutting-plane loop, which proposes a point and has its bounds proved."""
