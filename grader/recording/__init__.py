"""Run a lesson's tests on a program, and record what it does. No right value is known here."""
