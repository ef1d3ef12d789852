"""Reads from the database, which do not lag."""

from urllib.parse import quote

from tests.support.contract import PREFIX, described, proposal


def test_batch_get_gives_the_named_aspects_and_leaves_out_what_is_absent(gms):
    # EntityController.getEntityBatch
    orders, bare, absent = gms.dataset("orders"), gms.dataset("bare"), gms.dataset("absent")
    status = {"removed": False}
    gms.ingest(
        described(orders, "one"), proposal(orders, "status", status), proposal(bare, "status", status)
    ).ok()
    (entity,) = gms.batch_get([orders, bare, absent], "datasetProperties", "globalTags").ok()
    assert set(entity) == {"urn", "datasetProperties"}
    assert (entity["urn"], entity["datasetProperties"]["value"]["description"]) == (orders, "one")


def test_the_platform_external_is_built_in_and_its_key_says_when_it_was_created(gms):
    # boot/data_platforms.json, from 1.0 bootstrap_mcps/data-platforms.yaml; EntityController.toAspectItemMap
    # Hubwire tells installations apart by this time.
    first, second = (gms.stored("urn:li:dataPlatform:external", "dataPlatformKey") for _ in range(2))
    assert first["value"] == {"platformName": "external"}
    assert first["auditStamp"]["time"] == second["auditStamp"]["time"] > 0


def test_a_key_keeps_its_time_when_another_aspect_is_rewritten(gms):
    # DefaultAspectsUtil.getAdditionalChanges adds the key only to an entity that has none.
    urn = gms.dataset()
    gms.ingest(described(urn, "one")).ok()
    created = gms.stored(urn, "datasetKey")["auditStamp"]
    gms.ingest(described(urn, "two")).ok()
    assert gms.stored(urn, "datasetKey")["auditStamp"] == created


def test_batch_get_gives_an_earlier_version_with_its_own_run_id(gms):
    # EntityController.toEntityVersionRequest; EntityServiceImpl.getEnvelopedVersionedAspects
    # A server whose retention keeps only the latest version fails this. See the limits in docs/governing.md.
    urn = gms.dataset()
    for text in ("one", "two", "three"):
        gms.ingest(described(urn, text, run_id=f"{PREFIX}{text}")).ok()
    body = [{"urn": urn, "datasetProperties": {"headers": {"If-Version-Match": "2"}}}]
    (entity,) = gms.request("POST", "/openapi/v3/entity/dataset/batchGet?systemMetadata=true", body).ok()
    value, system = entity["datasetProperties"]["value"], entity["datasetProperties"]["systemMetadata"]
    assert (value["description"], system["version"], system["runId"]) == ("two", "2", f"{PREFIX}two")


def test_batch_get_does_not_make_up_the_key_of_an_absent_entity(gms):
    # EntityController.buildEntityVersionedAspectList passes alwaysIncludeKeyAspect as false.
    assert gms.batch_get([gms.dataset()], "datasetKey").ok() == []


def test_batch_get_still_gives_a_soft_deleted_entity(gms):
    # EntityServiceImpl.getEnvelopedVersionedAspects
    urn = gms.dataset()
    gms.ingest(described(urn, "one"), proposal(urn, "status", {"removed": True})).ok()
    assert gms.description(urn) == "one"


def test_from_1_0_batch_get_ignores_an_aspect_that_the_type_lacks(gms):
    # EntityController.toEntityVersionRequest, GenericEntitiesController.lookupAspectSpec
    ignores = gms.at_least(1, 0)
    urn = gms.dataset()
    gms.ingest(described(urn, "one")).ok()
    reply = gms.batch_get([urn], "datasetProperties", "chartInfo")
    if ignores:
        assert [set(entity) for entity in reply.ok()] == [{"urn", "datasetProperties"}]
    else:
        assert reply.status == 500


def test_batch_get_gives_every_aspect_when_it_knows_none_that_is_named(gms):
    # EntityController.toEntityVersionRequest
    unknown = ["chartInfo"] if gms.at_least(1, 0) else []
    urn = gms.dataset()
    gms.ingest(described(urn, "one")).ok()
    (entity,) = gms.batch_get([urn], *unknown).ok()
    assert {"datasetKey", "datasetProperties"} <= set(entity)


def test_one_aspect_comes_under_its_class_name_or_is_404(gms):
    # AspectResource.get. DataHub's SDK reads this way, for a daemon's plugins.
    urn = gms.dataset()
    gms.ingest(described(urn, "one")).ok()
    path = f"/aspects/{quote(urn, safe='')}?version=0&aspect="
    aspect = gms.request("GET", path + "datasetProperties").ok()["aspect"]
    assert aspect["com.linkedin.dataset.DatasetProperties"]["description"] == "one"
    assert gms.request("GET", path + "datasetKey").status == 200
    assert gms.request("GET", path + "globalTags").status == 404


def test_a_whole_entity_lists_its_aspects_by_name(gms):
    # EntityV2Resource.get
    urn = gms.dataset()
    gms.ingest(described(urn, "one")).ok()
    entity = gms.request("GET", f"/entitiesV2/{quote(urn, safe='')}").ok()
    assert entity["urn"] == urn
    assert entity["aspects"]["datasetProperties"]["value"]["description"] == "one"


def test_an_invalid_graphql_query_is_200_with_errors(gms):
    # GraphQLController.postGraphQL
    reply = gms.graphql("{ noSuchField }").ok()
    assert "noSuchField" in reply["errors"][0]["message"]
    assert not reply.get("data")
