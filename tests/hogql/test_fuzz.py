from assay.evaluations.directories import Directories
from assay.sql.catalogue import project_catalogue
from tests.hogql.fuzz import compiled, mutant


def test_a_mutant_is_refused_by_us_or_printed_as_sql_that_clickhouse_parses(server, known):
    clickhouse = server.services.store.clickhouse
    directories = Directories(server.services.store.database, known.project_id)
    catalogue = project_catalogue(clickhouse, server.services.evaluations, directories, known.project_id)
    accepted = list(filter(None, (compiled(mutant(seed), catalogue) for seed in range(2000))))
    assert len(accepted) > 200
    for each in accepted:
        clickhouse.execute(f"EXPLAIN AST {each.sql}")
