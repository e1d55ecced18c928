"""`window="cycle"`: the default model, fitted with each cycle's profile as a window."""
