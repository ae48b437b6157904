# Stands for the slow step that nobody wants to run twice.
echo "fetched the orders" >> fetch.log
echo '{"orders": 3, "total": 60}'
