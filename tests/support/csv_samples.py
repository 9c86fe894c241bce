"""One table as people save it, with the records that it must give."""

CLEAN = 'zip,name,price\n01234,"Zoë, ""Z""",1.50\n98765,"two\nlines",\n00001,"a;b",-3\n'
EXPECTED = [
    (b"01234", '{"zip":"01234","name":"Zoë, \\"Z\\"","price":1.50}'.encode()),
    (b"98765", b'{"zip":"98765","name":"two\\nlines","price":null}'),
    (b"00001", b'{"zip":"00001","name":"a;b","price":-3}'),
]
SEMICOLONS = 'zip;name;price\n01234;"Zoë, ""Z""";1.50\n98765;"two\nlines";\n00001;"a;b";-3\n'
CRLF = CLEAN.replace("\n", "\r\n").replace("two\r", "two")
SAVED_AS = {
    "clean": CLEAN.encode(),
    "BOM": CLEAN.encode("utf-8-sig"),
    "BOM and a quoted header": CLEAN.replace("zip", '"zip"').encode("utf-8-sig"),
    "UTF-16": CRLF.encode("utf-16"),
    "UTF-16 without a mark": CLEAN.encode("utf-16-be"),
    "little-endian UTF-16 without a last line end": CLEAN.rstrip().encode("utf-16-le"),
    "UTF-32": CLEAN.encode("utf-32-be"),
    "Windows-1252": CRLF.encode("cp1252"),
    "semicolons": SEMICOLONS.encode(),
    "tabs": SEMICOLONS.replace(";", "\t").replace("a\tb", "a;b").encode(),
    "Excel's hint": f"sep=;\n{SEMICOLONS}".encode(),
    "CRLF": CRLF.encode(),
    "CR": CRLF.replace("\r\n", "\r").encode(),
    "CRLF, then LF": CLEAN.replace("\n", "\r\n", 2).encode(),
    "LF, then CRLF": CRLF.replace("\r\n", "\n", 1).encode(),
    "a title that ends in LF": f"Orders of May\n\r\n\n{CRLF}\r\n".encode("utf-16"),
    "spaces after commas": SEMICOLONS.replace(";", ", ").replace("a, b", "a;b").encode(),
    "a comma ends each line": CRLF.replace("\r\n", ",\r\n").encode(),
    "no last line end": CLEAN.rstrip().encode(),
    "blank rows": ("\n" + CLEAN.replace("\n98", "\n\n,,\n  \n98") + "\n\n").encode(),
    "a title": f"Orders of May\n\n{CLEAN}".encode(),
    "a padded title": f"Orders of May,,\r\n,,\r\n{CRLF}".encode("utf-8-sig"),
    "comments": f"# Exported: today\n# Source: shop\n{CLEAN}".encode(),
}
STATEMENT = (
    "Account:,Everyday 0000,\nBalance:,12.00,\nDate,Payee,Amount\n"
    "2026-01-05,Café Nero,-4.50\n2026-01-06,Salary,2500.00\n"
)
