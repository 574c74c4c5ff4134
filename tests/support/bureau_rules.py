"""The Bureau's rules on ages, written apart from the presets that must keep them."""

# The least and the greatest age, by RELSHIP or GQTYPE. Householders have two levels, which makes 32.
AGES = dict.fromkeys((20, 21, 22, 23, 24, 101, 102, 103, 104, 105), (15, 115)) | dict.fromkeys((25, 26, 27), (0, 89))
AGES |= dict.fromkeys((106, 404, 601, 602), (17, 65)) | dict.fromkeys((201, 202, 203), (0, 25))
AGES |= {29: (30, 115), 31: (30, 115), 30: (0, 74), 32: (15, 89), 35: (0, 20), 301: (20, 115), 405: (3, 30)}
AGES |= {501: (16, 65), 801: (16, 115), 802: (16, 115), 900: (16, 75)}
