import unittest

from wordstats.table import table


class Table(unittest.TestCase):
    def test_columns_line_up(self):
        self.assertEqual(table([("tea", 12), ("no", 3)]), "tea 12\nno   3")

    def test_no_rows(self):
        self.assertEqual(table([]), "")
