"""What an answer is checked against: keys, known mistakes, the quiz and earlier work."""
