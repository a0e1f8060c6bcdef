from with_spark import spark

__all__ = ["spark"]
