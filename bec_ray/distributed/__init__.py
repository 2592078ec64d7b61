"""Everything that runs on Ray.

Ray reads some settings when it is imported, so a module here imports it only inside
`start.ray_session`, never at its top.
"""
