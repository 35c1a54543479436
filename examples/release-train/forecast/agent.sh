# A model would take the version from its brief.
echo "$SWARMLEAD_PIN_UNITS $SWARMLEAD_REPO_UNITS" > units.pin
printf 'from units import fahrenheit\n\nprint(f"{fahrenheit(20):.0f} F")\n' > forecast.py
