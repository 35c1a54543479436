"""The private repositories in which lanes work and checks run.

The lead reads and writes their files through the developer's git directory and an index of its
own. It never runs git on a workspace's own `.git`, whose configuration anyone there may have set.
"""
