"""From a trace to the lines to look at: compare its steps with right answers', point and list."""
