def with_thin_parts_joined(objects, *a):
    return objects
