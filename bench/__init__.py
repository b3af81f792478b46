"""Times Tilewright beside its peers, in one run and on the same inputs. Start it with ./bench.sh."""
