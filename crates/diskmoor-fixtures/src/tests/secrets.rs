//! Plants each cloud's secrets in real exchanges, and looks for them in the file.

use diskmoor_contract::Outcome;
use diskmoor_core::VolumeProvider;
use serde_json::json;
use wiremock::matchers::path;
use wiremock::{Mock, MockServer, ResponseTemplate};

use super::{Order, order, puppet};
use crate::record::Session;
use crate::{AwsKeys, Fixture, Recording, Upstream, replay};

const AWS_ACCOUNT: &str = "481516234200";
const SUBSCRIPTION: &str = "7d3f0c2a-91be-4e55-a1c3-5f6e7d8c9b0a";
const TENANT: &str = "c0ffee00-91be-4e55-a1c3-000000000001";
const PROJECT: &str = "4f1c9e7ab2d34c56a8e90b1d2c3e4f5a";

/// Every other planted value contains this.
const MARK: &str = "planted";

fn with_header(mut order: Order, name: &'static str, value: &str) -> Order {
    order.headers.push((name, value.to_owned()));
    order
}

fn answer(body: impl ToString) -> ResponseTemplate {
    ResponseTemplate::new(200).set_body_string(body.to_string())
}

/// Each answer also echoes the secrets of its request, as error messages do.
fn exchanges(nova: &str) -> Vec<(Order, ResponseTemplate)> {
    let signed = "AWS4-HMAC-SHA256 Credential=AKIAplantedKEY/20260101/us-east-1/ec2/aws4_request, \
        SignedHeaders=host, Signature=5ec12e75ec12e7";
    let aws = with_header(order("POST /aws", "Action=GetCallerIdentity"), "authorization", signed);
    let operation =
        format!("/subscriptions/{SUBSCRIPTION}/operations/1?c=planted-cert&s=planted%2Fsig");
    let login = json!({"auth": {"identity": {"password": {"user": {"name": "planted-user", "password": "planted-password"}}}}});
    let token = json!({"token": {
        "user": {"id": "planted-user-id", "name": "planted-user", "domain": {"name": "planted-domain"}},
        "project": {"id": PROJECT, "name": "planted-project"},
        "audit_ids": ["planted-audit"],
        "catalog": [{"endpoints": [{"url": format!("{nova}/v2.1/{PROJECT}")}]}],
    }});
    let soap = "<Body><Login><userName>planted-admin</userName><password>planted-pw</password></Login></Body>";
    vec![
        (
            with_header(aws, "x-amz-security-token", "planted-session"),
            answer(format!(
                "<Account>{AWS_ACCOUNT}</Account><Arn>arn:aws:iam::{AWS_ACCOUNT}:user/planted</Arn>\
                 <Message>AKIAplantedKEY 5ec12e75ec12e7 planted-session {AWS_ACCOUNT}</Message>"
            )),
        ),
        (
            with_header(order("GET /projects/planted-gce/zones/z", ""), "authorization", "Bearer planted.ya29"),
            answer(json!({"user": "planted@example.com", "message": "planted.ya29 in planted-gce"})),
        ),
        (
            order(&format!("POST /subscriptions/{SUBSCRIPTION}/vm"), ""),
            answer(json!({"id": SUBSCRIPTION.to_uppercase(), "tenantId": TENANT, "keyData": "ssh-rsa planted", "path": "/home/planted/.ssh/authorized_keys"}))
                .insert_header("azure-asyncoperation", operation),
        ),
        (
            order("POST /v3/auth/tokens", &login.to_string()),
            answer(token).insert_header("x-subject-token", "planted-fernet"),
        ),
        (
            with_header(order(&format!("GET /~1/v2.1/{PROJECT}"), ""), "x-auth-token", "planted-fernet"),
            answer(json!({"message": "planted-fernet planted-password", "secret": "pl4nt"})),
        ),
        (
            order("POST /sdk", soap),
            answer(
                "<LoginResponse><returnval><key>planted-key</key><userName>planted-admin</userName>\
                 <fullName>planted name</fullName><text>planted-pw</text></returnval></LoginResponse>",
            )
            .insert_header("set-cookie", "vmware_soap_session=\"planted-cookie\"; Path=/")
            .insert_header("x-unknown", "planted-header"),
        ),
        (
            order("POST /planted.example/oauth2/v2.0/token", "client_secret=planted-app&scope=a"),
            answer(json!({"access_token": "planted.jwt", "message": "planted-app"})),
        ),
    ]
}

#[tokio::test]
async fn planted_secrets_are_gone_and_the_fixture_still_replays() {
    let (cloud, nova) = (MockServer::start().await, MockServer::start().await);
    let (orders, answers): (Vec<_>, Vec<_>) = exchanges(&nova.uri()).into_iter().unzip();
    for (order, answer) in orders.iter().zip(answers) {
        let target = order.line.split_once(' ').unwrap().1;
        let (server, target) = target.strip_prefix("/~1").map_or((&cloud, target), |t| (&nova, t));
        Mock::given(path(target)).respond_with(answer).expect(1).mount(server).await;
    }

    let session = Session::start(Upstream::at(cloud.uri())).unwrap();
    let provider = session.tape.wrap(puppet(&session.tape.proxy.origin, &orders).unwrap(), 1);
    let heard = provider.scope().await.unwrap().account.unwrap();
    assert!(heard.contains("planted-session") && heard.contains(AWS_ACCOUNT), "{heard}");
    // A provider's results hold IDs, and never a whole answer as the puppet's do.
    crate::lock(&session.tape.state).turns[0].result = json!(AWS_ACCOUNT).to_string();
    let fixture =
        session.finish(&Recording::new("any", "a test"), "none", Outcome::Passed).unwrap();

    let text = fixture.to_yaml().unwrap();
    for planted in
        [MARK, "pl4nt", "5ec12e7", AWS_ACCOUNT, SUBSCRIPTION, TENANT, PROJECT, "127.0.0.1"]
    {
        assert!(!text.to_lowercase().contains(planted), "{planted} is in:\n{text}");
    }
    let mut fixture = Fixture::parse("f", &text).unwrap();
    let turn = &mut fixture.turns[0];
    let requests = turn.exchanges.iter().map(|exchange| &exchange.request);
    let mut again: Vec<_> = requests.map(|asked| order(&asked.line, &asked.body)).collect();
    assert!(turn.exchanges[3].response.body.contains(again[4].line.trim_start_matches("GET ")));
    // Logins match whatever their credentials.
    (again[3], again[5]) = (orders[3].clone(), orders[5].clone());
    let bodies: Vec<_> = turn.exchanges.iter().map(|exchange| &*exchange.response.body).collect();
    turn.result = json!({"account": bodies.join(" "), "region": null}).to_string();
    replay(&fixture, async |at: &str, _| puppet(at, &again)).await.unwrap();
}

#[tokio::test]
async fn the_proxy_signs_for_the_recorded_provider_alone() {
    let cloud = MockServer::start().await;
    Mock::given(path("/")).respond_with(answer("signed")).expect(1).mount(&cloud).await;
    let signing = aws_credential_types::Credentials::new("REAL", "secret", None, None, "test");
    let aws_keys = Some(AwsKeys { signing, client_key_id: "OURS".into() });
    let session = Session::start(Upstream { aws_keys, ..Upstream::at(cloud.uri()) }).unwrap();

    let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
    for (key, service, is_served) in
        [("OTHER", "ec2", false), ("OURS", "iam", false), ("OURS", "ec2", true)]
    {
        let signed = format!("AWS4-HMAC-SHA256 Credential={key}/20260101/r/{service}/aws4_request");
        let request = client.post(&session.tape.proxy.origin).header("authorization", signed);
        assert_eq!(request.send().await.is_ok(), is_served, "{key} {service}");
    }
}
