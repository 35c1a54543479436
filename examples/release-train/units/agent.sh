printf 'def fahrenheit(celsius):\n    return celsius * 9 / 5 + 32\n' > units.py
