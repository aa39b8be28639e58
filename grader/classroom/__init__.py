"""An nbgrader course: a class is released to, collected, graded, marked and exported."""
