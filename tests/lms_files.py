"""Small sheets in each LMS's format, for the same made-up students."""

import io
import zipfile

from openpyxl import Workbook

CANVAS = (
    "Student,ID,SIS User ID,SIS Login ID,Section,Essay (40),Lab 1 (41),Current Score\r\n"
    "    Points Possible,,,,,10.00,14.00,(read only)\r\n"
    '"Lovelace, Ada",101,0071,ada,A,9.50,,95\r\n'
    '"王, 小明",102,0072,xm_wang,A,,,\r\n'
    '"Noether, Emmy",103,0073,emmy,A,7,3,70\r\n'
    '"Student, Test",999,,5f3a,A,,,\r\n'
)
MOODLE = (
    '\ufeffIdentifier,"Full name","Email address",Status,Grade,"Maximum Grade",'
    '"Grade can be changed","Last modified (submission)","Feedback comments"\n'
    '"Participant 7","Ada Lovelace",ada@example.org,Submitted,,100.00,Yes,'
    '"Tuesday, 2 March 2027, 9:05 AM","Two\nlines, ""quoted"""\n'
    '"Participant 8","小明 王",wang@example.org,Submitted,,100.00,Yes,-,\n'
)
GERMAN_MOODLE = (
    "ID;Vollständiger Name;E-Mail-Adresse;Status;Bewertung;Bestwertung;Änderbar;Zuletzt geändert\n"
    "Teilnehmer/in7;Ada Lovelace;ada@example.org;Abgegeben;;14,00;Ja;-\n"
    "Teilnehmer/in8;小明 王;wang@example.org;Abgegeben;;14,00;Ja;-\n"
)
BLACKBOARD = (
    '"Last Name"\t"First Name"\t"Username"\t"Student ID"\t"Attention [Total Pts: 14 Score] |17"\n'
    '"Lovelace"\t"Ada"\t"ada"\t"0071"\t""\n'
    '"王"\t"小明"\t"xm_wang"\t"0072"\t""\n'
)
BRIGHTSPACE = (
    "OrgDefinedId,Username,Last Name,First Name,Email,"
    "Lab 1 Points Grade <Numeric MaxPoints:10 Weight:5 Category:Labs>,End-of-Line Indicator\r\n"
    "#0071,#ada,Lovelace,Ada,ada@example.org,,#\r\n"
    "#0072,#xm_wang,王,小明,wang@example.org,,#\r\n"
)
MOODLE_GRADEBOOK = (
    '"First name",Surname,"ID number",Institution,"Email address","Assignment: Lab 1 (Real)",'
    '"Course total (Real)","Last downloaded from this course"\n'
    "Ada,Lovelace,0071,,ada@example.org,-,-,1796000000\n"
    "小明,王,0072,,wang@example.org,-,-,1796000000\n"
)
GERMAN_SCALE = (
    'ID,"Vollständiger Name",E-Mail-Adresse,Status,Bewertung,Skala,"Bewertung kann geändert werden"'
    ',"Zuletzt geändert (Abgabe)","Zuletzt geändert (Bewertung)"\n'
    'Teilnehmer/in7,"Ada Lovelace",ada@example.org,Abgegeben,,"nein\nja",Ja,'
    '"Dienstag, 1. Dezember 2026, 10:15",-\n'
    'Teilnehmer/in8,"小明 王",wang@example.org,Abgegeben,,"nein\nja",Ja,-,-\n'
)
PLAIN = "id,name,email\nada,Ada Lovelace,ada@example.org\nxm_wang,王小明,wang@example.org\n"


def workbook(**tabs):
    """Each tab is a list of rows."""
    (book := Workbook()).remove(book.active)
    for title, rows in tabs.items():
        tab = book.create_sheet(title)
        for row in rows:
            tab.append(row)
    book.save(content := io.BytesIO())
    return content.getvalue()


def zipped(files):
    with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return content.getvalue()
