"""What Canvas, Moodle, Blackboard and Brightspace give an instructor, and what they take back."""
