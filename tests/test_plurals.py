from grader.plurals import counted


def test_only_one_is_singular():
    marks = [counted(number, "mark") for number in (0, 1, 1.0, 1.5, 2000)]
    assert marks == ["0 marks", "1 mark", "1 mark", "1.5 marks", "2,000 marks"]
    assert counted(1, "student has", "students have") == "1 student has"
    assert counted(2, "student has", "students have") == "2 students have"
