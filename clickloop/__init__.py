"""A streaming recommender: Thompson sampling and DEERS on Kafka and Redis."""
