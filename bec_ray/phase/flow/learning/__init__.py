"""How the flow fit's two networks are trained, on clouds that are simulated for the purpose."""
