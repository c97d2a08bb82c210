"""Programs that are copied into the VM and run by its Python, which may be 3.10.

They may import only the standard library and the few modules that `VM.set_up` uploads with them.
"""
