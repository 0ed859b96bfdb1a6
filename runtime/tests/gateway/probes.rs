//! Probes of clients that promise prompt answers, and zombies.
