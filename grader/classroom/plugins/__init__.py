"""All that nbgrader calls. `grader.classroom.configuration` plugs it in."""
