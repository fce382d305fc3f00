"""The site around a cluster: switches, router, DNS, jump host, web proxy and internet."""
