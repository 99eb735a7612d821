"""Great Expectations and MLflow, which nothing else imports."""

import os

# Here, so that it is set before the library is imported.
os.environ["GX_ANALYTICS_ENABLED"] = "false"
