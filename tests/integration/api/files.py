"""Small files for the tests of reading."""

import io
import zipfile


def text(lines):
    return lines.replace(" / ", "\n").encode()


def table(header, rows):
    return text(" / ".join([header, *(",".join(map(str, row)) for row in rows)]))


def zipped(files):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return file.getvalue()
