apiVersion: v2
name: clickloop
description: A streaming recommender, on your own Kafka and Redis
type: application
version: 0.2.0
appVersion: 0.2.0
kubeVersion: ">=1.27.0-0"
