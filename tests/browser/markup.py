def hostile(place):
    """It leaves any attribute or element, runs a script and loads from the test's own server."""
    return (
        f'{place}" onfocus="ran=true"></q></code></pre></title><script>ran=true</script>'
        f"<img src=/loaded/{place}>&amp;"
    )
