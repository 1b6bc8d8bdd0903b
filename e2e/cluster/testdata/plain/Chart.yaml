apiVersion: v2
name: plain
description: A registry chart that knows nothing of the gate
version: 1.0.0
